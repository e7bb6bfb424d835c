/*-------------------------------------------------------------------------
 *
 * label_text.h
 *	  The text of a sequence's label.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_LABEL_TEXT_H
#define REMOTE_WAL_SEQUENCE_LABEL_TEXT_H

#include "sequence/settings.h"

#define NO_LOG_AHEAD_LIMIT (-1)

typedef struct Label
{
	SequenceSync sync; /* SYNC_OFF if it is left out */
	int log_ahead;
} Label;

#define NO_LABEL ((Label){SYNC_OFF, NO_LOG_AHEAD_LIMIT})

extern Label label_parse(const char *text);

#endif
