module go_launch

go 1.24

require add v0.0.0

replace add => ./kernels
