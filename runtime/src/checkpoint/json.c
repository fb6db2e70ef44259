#include "json.h"

#include "../base/bounds.h"

#include <string.h>

void dd_json_fail(dd_json *json, const char *expected) {
  if (!json->fault) json->fault = expected;
}

/* Gives the next character that is no white space, or 0 after a fault. */
static char json_peek(dd_json *json) {
  if (json->fault) return 0;
  while (*json->at == ' ' || *json->at == '\n' || *json->at == '\r' || *json->at == '\t') json->at++;
  return *json->at;
}

static bool json_take(dd_json *json, char wanted) {
  bool is_there = json_peek(json) == wanted;
  json->at += is_there;
  return is_there;
}

void dd_json_open(dd_json *json, char bracket) {
  if (json->depth == DD_MAX_JSON_NESTING) dd_json_fail(json, "less nesting");
  else if (!json_take(json, bracket)) dd_json_fail(json, bracket == '{' ? "an object" : "an array");
  else json->depth++, json->is_first = true;
}

static bool json_next(dd_json *json, char closing) {
  bool is_first = json->is_first;
  json->is_first = false;
  if (json_take(json, closing)) return json->depth--, false;
  if (!is_first && !json_take(json, ',')) dd_json_fail(json, "a comma or a closing bracket");
  return !json->fault;
}

bool dd_json_next_item(dd_json *json) { return json_next(json, ']'); }

const char *dd_json_next_key(dd_json *json) {
  if (!json_next(json, '}')) return NULL;
  const char *key = dd_json_string(json);
  if (!json_take(json, ':')) dd_json_fail(json, "a colon");
  return json->fault ? NULL : key;
}

enum { JSON_NO_CHARACTER = 0x110000, JSON_HIGH_SURROGATES = 0xD800, JSON_LOW_SURROGATES = 0xDC00 };

/* Reads `\uXXXX`. */
static uint32_t json_code_unit(dd_json *json) {
  if (json->at[0] != '\\' || json->at[1] != 'u') return JSON_NO_CHARACTER;
  uint32_t unit = 0;
  for (int place = 2; place < 6; place++) {
    char digit = json->at[place], letter = (char)(digit | 0x20);
    if (digit >= '0' && digit <= '9') unit = unit << 4 | (uint32_t)(digit - '0');
    else if (letter >= 'a' && letter <= 'f') unit = unit << 4 | (uint32_t)(letter - 'a' + 10);
    else return JSON_NO_CHARACTER;
  }
  json->at += 6;
  return unit;
}

static uint32_t json_escaped_character(dd_json *json) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  const char *letter = memchr(letters, json->at[1], sizeof letters - 1);
  if (letter) return json->at += 2, (uint32_t)meanings[letter - letters];
  uint32_t high = json_code_unit(json);
  if (high - JSON_HIGH_SURROGATES >= 0x400) return high;
  uint32_t low = json_code_unit(json) - JSON_LOW_SURROGATES;
  return low < 0x400 ? 0x10000 + ((high - JSON_HIGH_SURROGATES) << 10 | low) : JSON_NO_CHARACTER;
}

static uint32_t json_plain_character(dd_json *json) {
  static const uint32_t least[] = {' ', 0x80, 0x800, 0x10000}; /* below these it is a control, or overlong */
  const uint8_t *bytes = (const uint8_t *)json->at;
  if ((bytes[0] & 0xC0) == 0x80 || bytes[0] >= 0xF8) return JSON_NO_CHARACTER;
  int more = (bytes[0] >= 0xC0) + (bytes[0] >= 0xE0) + (bytes[0] >= 0xF0);
  uint32_t character = bytes[0] & 0x7Fu >> more;
  for (int place = 1; place <= more; place++) {
    if ((bytes[place] & 0xC0) != 0x80) return JSON_NO_CHARACTER;
    character = character << 6 | (bytes[place] & 0x3Fu);
  }
  if (character < least[more]) return JSON_NO_CHARACTER;
  json->at += 1 + more;
  return character;
}

static char *json_put_character(char *out, uint32_t character) {
  static const uint8_t marks[] = {0, 0xC0, 0xE0, 0xF0};
  int more = (!character || character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  *out++ = (char)(marks[more] | character >> 6 * more);
  while (more--) *out++ = (char)(0x80 | (character >> 6 * more & 0x3F));
  return out;
}

const char *dd_json_string(dd_json *json) {
  if (!json_take(json, '"')) return dd_json_fail(json, "a string"), "";
  char *text = json->at, *out = text;
  while (*json->at != '"') {
    uint32_t character = *json->at == '\\' ? json_escaped_character(json) : json_plain_character(json);
    if (character >= JSON_NO_CHARACTER || character - JSON_HIGH_SURROGATES < 0x800)
      return dd_json_fail(json, "a character in UTF-8, or a closing quote"), "";
    out = json_put_character(out, character);
  }
  json->at++;
  *out = 0;
  return text;
}

static size_t json_digits(dd_json *json, bool may_lead_with_zero) {
  size_t count = 0;
  while (json->at[count] >= '0' && json->at[count] <= '9') count++;
  if (!count || (count > 1 && *json->at == '0' && !may_lead_with_zero)) return dd_json_fail(json, "a number"), 0;
  json->at += count;
  return count;
}

uint64_t dd_json_unsigned(dd_json *json) {
  uint64_t value = 0;
  json_peek(json);
  for (size_t left = json->fault ? 0 : json_digits(json, false); left; left--) {
    if (__builtin_mul_overflow(value, 10, &value) || __builtin_add_overflow(value, *(json->at - left) - '0', &value))
      return dd_json_fail(json, "a number below 2^64"), 0;
  }
  return value;
}

static void json_skip_scalar(dd_json *json) {
  static const char *const words[] = {"null", "true", "false"};
  for (size_t word = 0; word < sizeof words / sizeof *words; word++) {
    if (strncmp(json->at, words[word], strlen(words[word]))) continue;
    json->at += strlen(words[word]);
    return;
  }
  json->at += *json->at == '-';
  if (!json_digits(json, false)) return;
  if (*json->at == '.' && (json->at++, !json_digits(json, true))) return;
  if (*json->at != 'e' && *json->at != 'E') return;
  json->at += 1 + (json->at[1] == '+' || json->at[1] == '-');
  json_digits(json, true);
}

void dd_json_skip(dd_json *json) {
  char first = json_peek(json);
  if (first == '{' || first == '[') {
    dd_json_open(json, first);
    while (first == '{' ? dd_json_next_key(json) != NULL : dd_json_next_item(json)) dd_json_skip(json);
  } else if (first == '"') {
    dd_json_string(json);
  } else if (!json->fault) {
    json_skip_scalar(json);
  }
}

void dd_json_finish(dd_json *json, const char *end) {
  json_peek(json);
  if (json->at != end) dd_json_fail(json, "the end");
}
