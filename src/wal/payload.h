/*-------------------------------------------------------------------------
 *
 * payload.h
 *	  Reading and writing the numbers and strings that our records are made of.
 *
 * A payload is the part of a WAL record that we define, as opposed to the server's headers.
 *
 * The get functions trust nothing in their input, and raise no error.  On malformed input they set
 * the payload's error and return 0 or an empty string, so a caller can read all its fields and
 * check once at the end.  The put functions do not check for room; the caller provides it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_PAYLOAD_H
#define REMOTE_WAL_WAL_PAYLOAD_H

/* The part of a payload that has not been read yet */
typedef struct Payload
{
	const uint8 *next;
	const uint8 *end;
	const char *error; /* NULL, or why the record is malformed */
} Payload;

/* Mark the payload as malformed.  The first fault found is the one reported. */
static inline void
payload_reject(Payload *payload, const char *why)
{
	if (payload->error == NULL)
		payload->error = why;
}

/*
 * Write a variable-length number, and return the address after it.  Each byte holds seven
 * bits, the lowest first, and has its top bit set if another byte follows.
 */
static inline uint8 *
put_number(uint8 *out, uint32 value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8) (value | 0x80);
	*out++ = (uint8) value;
	return out;
}

/* Read a number that put_number() wrote. */
static inline uint32
get_number(Payload *payload)
{
	uint32 value = 0;

	for (int shift = 0; payload->next < payload->end; shift += 7)
	{
		uint32 byte = *payload->next++;

		if (shift == 28 && byte > 0x0F)
		{
			payload_reject(payload, "a number exceeds 32 bits");
			return 0;
		}
		value |= (byte & 0x7F) << shift;
		if (byte < 0x80)
			return value;
	}
	payload_reject(payload, "the payload ends early");
	return 0;
}

/* Write a value's lowest "count" bytes, the lowest first.  Return the address after them. */
static inline uint8 *
put_bytes(uint8 *out, uint64 value, int count)
{
	for (int i = 0; i < count; i++)
		*out++ = (uint8) (value >> (8 * i));
	return out;
}

/* Read a value that put_bytes() wrote in "count" bytes. */
static inline uint64
get_bytes(Payload *payload, int count)
{
	uint64 value = 0;

	if (payload->end - payload->next < count)
	{
		payload_reject(payload, "the payload ends early");
		return 0;
	}
	for (int i = 0; i < count; i++)
		value |= (uint64) *payload->next++ << (8 * i);
	return value;
}

/* The most bytes in a string, and the size of a buffer that holds one with its terminator */
#define PAYLOAD_STRING_MAX 255
#define PAYLOAD_STRING_SIZE (PAYLOAD_STRING_MAX + 1)

/* Write a string as one byte of length and its bytes.  Return the address after them. */
static inline uint8 *
put_string(uint8 *out, const char *string)
{
	Size length = strnlen(string, PAYLOAD_STRING_MAX);

	*out++ = (uint8) length;
	memcpy(out, string, length);
	return out + length;
}

/* Read a string that put_string() wrote into a buffer of PAYLOAD_STRING_SIZE bytes. */
static inline void
get_string(Payload *payload, char *string)
{
	int length = (int) get_bytes(payload, 1);

	string[0] = '\0';
	if (payload->end - payload->next < length)
		payload_reject(payload, "the payload ends early");
	else if (memchr(payload->next, '\0', length) != NULL)
		payload_reject(payload, "a string has a zero byte");
	else
	{
		memcpy(string, payload->next, length);
		string[length] = '\0';
		payload->next += length;
	}
}

/* Return NULL if the whole payload has been read and was sound, or else why it is malformed. */
static inline const char *
payload_finish(Payload *payload)
{
	if (payload->next != payload->end)
		payload_reject(payload, "the payload has bytes left over");
	return payload->error;
}

#endif
