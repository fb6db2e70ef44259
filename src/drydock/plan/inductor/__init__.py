"""The second half of the model front end: from a functional graph, through Inductor, to a trace of the plan IR."""
