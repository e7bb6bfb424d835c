/*-------------------------------------------------------------------------
 *
 * insert.h
 *	  Inserting command, user and file records.
 *
 *-------------------------------------------------------------------------
 */
#ifndef REMOTE_WAL_COMMAND_INSERT_H
#define REMOTE_WAL_COMMAND_INSERT_H

extern void command_insert_record(uint8 opcode, uint8 *payload, int length);

#endif
