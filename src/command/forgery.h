/*-------------------------------------------------------------------------
 *
 * forgery.h
 *	  Keeping SQL from emitting messages that look like ours.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMAND_FORGERY_H
#define REMOTE_WAL_COMMAND_FORGERY_H

extern void forgery_init(void);

#endif
