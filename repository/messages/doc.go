// Package messages has the SQL for a message's path through the engine. Read it in this order:
//
//  1. [Store] commits new messages (store.go).
//  2. [Read] gives the queue's owner the ids and keys of the next ones (dispatch.go).
//  3. [Load] reads their bodies (load.go).
//  4. [Settler.Settle] stores the result of an attempt, together with any successors (settle.go).
//  5. [RaiseWatermark] keeps the remaining messages quick to find (watermark.go).
//  6. A [Purger] deletes messages after their retention (purge.go).
//
// # Tables
//
//   - message has each message as it was received, and piece has the rest of a body above [pieceSize].
//   - pending has a row for each waiting message that has progress, such as a resume point, or that many have overtaken.
//   - outcome has the processed, filtered, errored and shelved messages. One row can stand for a run of them (run.go).
//   - A message is in at most one of those two. While it is in neither, it is fresh: queued as it was received.
//     No message ever becomes fresh again, and none is fresh up to its queue's id in the table watermark.
//   - trace_range leads from a trace id to the message that started it, if that has no index entry (trace_range.go).
//   - arrival remembers dedup keys, and the source ids that must outlast their messages.
//     The view known_id adds the source ids of stored messages.
//   - field indexes the values of a message's declared fields, for searches.
//     The indexes of fields and source ids ignore letter case and spaces: see the SQL functions fold and source_hash.
//   - tally and total count messages. Each commit appends its changes to tally with [fragment.TallySQL], so commits do not
//     compete for one row. [FoldCounts] adds them to total. A queue's counts are the sum of both.
//   - wish has operators' commands, until the queue's owner applies them.
//
// The column turn of pending and outcome is Version in Go. It rises with each
// settle, so a settle that is sent twice finds no row the second time. A fresh message has the version 0.
//
// A statement that changes single messages first gives them rows of their own, with [AddPendingRows] or [AddUnpack].
// Fresh messages change only while their queue's row is locked.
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
