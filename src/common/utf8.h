/*-------------------------------------------------------------------------
 *
 * utf8.h
 *	  Text in our records, which is UTF-8 whatever the database uses.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_UTF8_H
#define REMOTE_WAL_COMMON_UTF8_H

#include "lib/stringinfo.h"

extern void utf8_from_server(char *result, int size, const char *string);
extern char *utf8_to_server(const char *string);
extern void utf8_append_json(StringInfo buffer, const char *string);

#endif
