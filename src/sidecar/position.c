/*-------------------------------------------------------------------------
 *
 * position.c
 *	  Where the backend is in its statements, as statement.c tells it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "sidecar/position.h"

Position position;
