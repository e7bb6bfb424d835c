/*-------------------------------------------------------------------------
 *
 * statement.h
 *	  Where statements begin and end.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_STATEMENT_H
#define REMOTE_WAL_STATEMENT_H

extern void statement_init(void);

#endif
