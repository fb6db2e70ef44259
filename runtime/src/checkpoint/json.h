/* A strict reader of JSON, which its caller steps through. It takes no memory, since it decodes strings in place. */
#ifndef DD_JSON_H
#define DD_JSON_H

#include "../base/base.h"

/* After a fault each function does nothing, so a caller checks once, at the end. */
typedef struct {
  char *at;          /* the text is followed by a zero byte */
  const char *fault; /* what was expected at `at`, or NULL */
  int depth;
  bool is_first; /* no item of the innermost object or array has been read */
} dd_json;

DD_PRIVATE void dd_json_fail(dd_json *json, const char *expected);
/* `bracket` is '{' or '['. */
DD_PRIVATE void dd_json_open(dd_json *json, char bracket);
/* Each moves to the next value, or leaves the array or object and returns false or NULL. */
DD_PRIVATE bool dd_json_next_item(dd_json *json);
DD_PRIVATE const char *dd_json_next_key(dd_json *json);
/* Gives UTF-8, in which U+0000 is C0 80 so that it does not end the string. */
DD_PRIVATE const char *dd_json_string(dd_json *json);
DD_PRIVATE uint64_t dd_json_unsigned(dd_json *json);
DD_PRIVATE void dd_json_skip(dd_json *json);
/* Only white space may be left before `end`. */
DD_PRIVATE void dd_json_finish(dd_json *json, const char *end);

#endif
