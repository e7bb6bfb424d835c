/*-------------------------------------------------------------------------
 *
 * draw.h
 *	  What is known of the draws that a transaction made from one sequence.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_DRAW_H
#define REMOTE_WAL_SEQUENCE_DRAW_H

typedef enum DrawEvidence
{
	DRAW_NONE,
	DRAW_DOUBTFUL, /* it was read first, but a draw could have gone unseen */
	DRAW_LOCKED,   /* nothing that we saw took its lock */
	DRAW_SEEN,
} DrawEvidence;

typedef struct Draw
{
	Oid relid;
	DrawEvidence evidence;
	int log_ahead; /* the most values that may be logged ahead */
} Draw;

#endif
