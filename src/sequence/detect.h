/*-------------------------------------------------------------------------
 *
 * detect.h
 *	  Which locks on sequences stand for draws.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_DETECT_H
#define REMOTE_WAL_SEQUENCE_DETECT_H

/* How sure we are that a lock on a sequence stands for a draw */
typedef enum DrawEvidence
{
	DRAW_NONE,	   /* the sequence was only read */
	DRAW_DOUBTFUL, /* it was read first, but a draw could have gone unseen */
	DRAW_LOCKED,   /* no read that we saw took the lock, so we assume a draw */
	DRAW_SEEN,	   /* a wrapper or durable() saw a draw */
} DrawEvidence;

/* What we know of a transaction's draws from one sequence */
typedef struct Draw
{
	Oid relid;
	DrawEvidence evidence;
	int log_ahead; /* the most values that may be logged ahead */
} Draw;

extern void detect_init(void);
extern void detect_end_transaction(void);

/* These note what the transaction does. */
extern void detect_note_draw(Oid relid);
extern void detect_note_read(Oid relid);
extern void detect_note_unwrapped_read(void);
extern void detect_note_function(Oid funcid, bool only_triggers);
extern void detect_note_c_code(bool is_volatile);
extern void detect_note_writing_statement(void);

/* These tell what follows from the notes. */
extern bool detect_is_read_only(void);
extern Draw detect_draw(Oid relid);
extern bool detect_c_code_has_run(void);
extern void detect_forget_run(void);

#endif
