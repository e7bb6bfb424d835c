/*-------------------------------------------------------------------------
 *
 * position.h
 *	  Where the backend is in its statements, as statement.c tells it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SIDECAR_POSITION_H
#define REMOTE_WAL_SIDECAR_POSITION_H

typedef struct Position
{
	int depth;			/* statements that are running now, one inside the other */
	int live_executors; /* those that hold a snapshot: also open cursors and bound portals */
} Position;

extern Position position;

#endif
