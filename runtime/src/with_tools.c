/* The runtime and the functions of drydock_tools.h, as one translation unit. Compile it in place of drydock.c. */

#include "drydock.c"

#include "tools/jit.c"
#include "tools/parts.c"
#include "tools/trace.c"
