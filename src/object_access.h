/*-------------------------------------------------------------------------
 *
 * object_access.h
 *	  The object access hook.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_OBJECT_ACCESS_H
#define REMOTE_WAL_OBJECT_ACCESS_H

extern void object_access_init(void);

#endif
