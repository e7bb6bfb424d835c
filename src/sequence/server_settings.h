/*-------------------------------------------------------------------------
 *
 * server_settings.h
 *	  The server's own values of the settings that decide whether a draw is safe.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_SEQUENCE_SERVER_SETTINGS_H
#define REMOTE_WAL_SEQUENCE_SERVER_SETTINGS_H

#include "sequence/settings.h"

extern void server_settings_init(void);
extern void server_settings_share(void);
extern DrawSettings server_settings_get(void);

#endif
