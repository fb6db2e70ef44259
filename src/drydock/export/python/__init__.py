"""A project that builds a wheel, which carries the runtime.

Its extension uses Python's limited API, so a call takes a little more host time than through Drydock's own. A member is
pickled by name, unless its model has state. All copies of the runtime in a process share one `DrydockError`.
"""
