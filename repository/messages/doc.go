// Package messages has the SQL for a message's path through the engine. Read it in this order:
//
//  1. [Store] commits new messages (store.go).
//  2. [Read] gives the queue's owner the ids and keys of the next ones (dispatch.go).
//  3. [Load] reads their bodies (load.go).
//  4. [Settle] stores the result of an attempt, together with any successors (settle.go).
//  5. A [Purger] deletes messages after their retention (purge.go).
//
// # Tables
//
//   - message has each message as it was received.
//   - pending has a row for each message that is queued or delayed, with its resume point.
//   - outcome has a row for each message that is processed, filtered, errored or shelved.
//     A message always has exactly one row in either pending or outcome.
//   - arrival remembers source ids and dedup keys, to detect duplicates. A row can outlast its message.
//   - field indexes the values of a message's declared fields, for searches.
//     The indexes of field and arrival ignore letter case and spaces: see the SQL functions fold and source_hash.
//   - piece has the rest of a large body, beyond the first piece that message has.
//   - tally and total count messages. Each commit appends its changes to tally, so commits do not
//     compete for one row. [FoldCounts] adds them to total. A queue's counts are the sum of both.
//   - wish has operators' commands, until the queue's owner applies them.
//
// The column turn of pending and outcome is Version in Go. It rises with each
// settle, so a settle that is sent twice finds no row the second time.
//
// # Conventions
//
// A function named addX or AddX that takes a batch appends statements to it, and sends nothing.
// In nearly every statement, $1 is the queue's id.
//
// A statement checks its own conditions, and aborts its transaction with the SQL function
// sluice.refuse. [repository.TranslateError] turns that into an error. So a write takes one round trip.
//
// The package repository explains the idioms that control query plans, such as OFFSET 0 and ctid.
package messages
