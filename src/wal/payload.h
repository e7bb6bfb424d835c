/*-------------------------------------------------------------------------
 *
 * payload.h
 *	  The numbers that our records are made of.
 *
 * Reading trusts nothing in its input, and raises no error.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_WAL_PAYLOAD_H
#define REMOTE_WAL_WAL_PAYLOAD_H

typedef struct Payload
{
	const uint8 *next;
	const uint8 *end;
	const char *error; /* NULL, or why the record is malformed */
} Payload;

/* The first fault found is the one reported. */
static inline void
payload_reject(Payload *payload, const char *why)
{
	if (payload->error == NULL)
		payload->error = why;
}

/* Seven bits a byte, the lowest first */
static inline uint8 *
put_number(uint8 *out, uint32 value)
{
	for (; value >= 0x80; value >>= 7)
		*out++ = (uint8) (value | 0x80);
	*out++ = (uint8) value;
	return out;
}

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

/* So many bytes, the lowest first */
static inline uint8 *
put_bytes(uint8 *out, uint64 value, int count)
{
	for (int i = 0; i < count; i++)
		*out++ = (uint8) (value >> (8 * i));
	return out;
}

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

#endif
