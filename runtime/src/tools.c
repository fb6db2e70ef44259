/* The functions of drydock_tools.h, as a translation unit that is linked with drydock.c. An export leaves it out. */

#include "tools/jit.c"
#include "tools/parts.c"
#include "tools/trace.c"
