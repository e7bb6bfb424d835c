/*-------------------------------------------------------------------------
 *
 * version.h
 *	  Which version of the extension this database has.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_VERSION_H
#define REMOTE_WAL_COMMON_VERSION_H

/* In the order of their release */
typedef enum ExtensionVersion
{
	EXTENSION_ABSENT,
	EXTENSION_0_1_0,
	EXTENSION_UNCOMMITTED, /* a later one that this transaction installed, after no 0.2.0 */
	EXTENSION_0_2_0,
	EXTENSION_0_3_0, /* or later */
} ExtensionVersion;

extern void version_init(void);
extern ExtensionVersion extension_version(void);
extern ExtensionVersion extension_visible_version(void);

#endif
