/*-------------------------------------------------------------------------
 *
 * version.h
 *	  Which version of the extension this database has.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMON_VERSION_H
#define REMOTE_WAL_COMMON_VERSION_H

/*
 * The versions, in the order of their release.  EXTENSION_UNCOMMITTED means that this
 * transaction has installed 0.2.0 or later, where there was 0.1.0 or no extension before.  It
 * allows only the records of 0.1.0, but spares the log message that asks for an update.
 */
typedef enum ExtensionVersion
{
	EXTENSION_ABSENT,
	EXTENSION_0_1_0,
	EXTENSION_UNCOMMITTED, /* see above */
	EXTENSION_0_2_0,
	EXTENSION_0_3_0, /* or later */
} ExtensionVersion;

extern void version_init(void);
extern ExtensionVersion extension_version(void);
extern ExtensionVersion extension_visible_version(void);

#endif
