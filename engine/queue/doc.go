// Package queue is the queue device. It stores the messages that arrive, and
// passes them in order to the devices of its stage.
//
// # A message's path
//
// Any node takes messages in:
//
//  1. A source calls [Queue.Emit] (emit.go).
//  2. The intake runs the devices before the queue, and computes the key and the fields (intake.go).
//  3. The writer stores the message, in a commit that concurrent callers share (writer.go, insert_batch.go).
//     Emit then returns, and the source acknowledges the message.
//
// One node, the queue's owner, runs [Queue.Dispatch] (dispatch.go):
//
//  4. The feeder reads the ids and keys of the next messages into the window (feeder.go).
//     Messages that this node has just stored enter the window directly.
//  5. The window decides which message may run next (window.go, window_take.go). It does no I/O.
//  6. A lane takes that message (schedule.go), loads its body (load.go) and runs the stage (lane.go).
//  7. The lane settles the attempt: one commit stores its outcome and its successors (progress.go, settle.go).
//     Lanes share commits, which overlap if the database is far away (group_commit.go, overlap.go).
//
// In synchronous mode the stage runs between steps 2 and 3, in the caller's goroutine (synchronous.go).
//
// A file that a split reads directly is checked whole, and then passes steps 2 and 3 in many commits (stream.go).
//
// # Terms
//
// Package stage defines stage, attempt, resume point, label, successor and partner.
//
//   - The owner is the node that has the queue's lease. Only it runs stored messages.
//   - To settle an attempt is to store its result. The message may still wait afterwards, for a retry
//     or a delay. The manual and the API call a message settled only when it is in a final state.
//   - An item is a message in memory. A group is the items that one new message became (item.go).
//   - A source may give a message a key: the source's key. order_by can replace it. The result is the queue's key.
//   - A verdict tells a source whether its message is stored.
//   - A hand-over stores a message's successors in their queues, which are its targets.
//   - The window is the part of the queue that the owner keeps in memory. An entry is one message in it.
//   - A key queue is the entries of one key, which run one after another (key_queue.go).
//     A truncated key queue has more messages in the database. A sleeping one waits in memory for a retry.
//   - In strict order all messages keep one order, whatever their keys. Concurrency 1 means strict order.
//   - The control state is the queue's pauses, holds and pending operator commands.
//     Each change to it raises the queue's revision.
//   - A hold is an errored message that stops the later messages of its key, under on_error: hold.
//   - A fix is an edited copy that replaces its original, and takes its position in the order (fix.go).
//     The position of any other message is its id.
//   - A pace is the gap between the attempts of the messages that a job with a rate has queued (window_pace.go).
//   - A parked retry is one that the window has left in the database, to make room (parking.go).
//   - A segment is a run of messages that were stored under the same order_by and concurrency (segment.go).
//   - The timetable says at which times the queue's settings disable or throttle it (timetable.go).
//     This is separate from an operator's pause.
//   - The throttle keeps a minimum gap between the starts of messages (throttle.go).
//   - A slot is the right to run one message in synchronous mode (slots.go).
//   - An owner source is a source that may run only on the owner (owner_source.go).
//   - A probe is a message that runs before earlier ones, to find out whether a partner works (probe.go).
//
// # Goroutines
//
// Emit runs in its caller's goroutine. While another commit runs, it starts a goroutine
// for its own, which can outlive the caller: [Queue.Close] waits for those. In synchronous
// mode it also starts a goroutine for each key, and waits for them.
//
// Dispatch starts these, and waits for them:
//
//   - The feeder. It also reads the control state, and applies operators' commands.
//   - The prefetcher, which reads the next bodies while the lanes work.
//   - One lane for each unit of concurrency.
//   - The sweep for expired messages, if the queue has expire_after.
//   - One that completes splits, and stores their summaries (summary.go).
//   - One that stops the lanes when a context ends.
//
// While lanes wait to overlap a commit, a timer starts the next one.
// While a lane waits for room in a target queue, it runs one helper goroutine. The helper cancels
// the wait when the lane must stop waiting. The lane waits for the helper to return.
// [Queue.RunSource] may start a goroutine for the source, and waits for it.
//
// # Locks
//
// dispatcher.mu guards the window and the control state. It is never held during I/O
// or a device's call. The locks of throttle, slots, groupCommit, overlap, WaitList, meter
// and stalls guard only their own fields. No other lock is taken under them, except that groupCommit asks overlap for its gap.
// ownerSource.running is held for as long as an owner source runs.
//
// # Invariants
//
//   - A verdict without an error means that the message is durable.
//   - A queue's ids are committed in order, so a reader that has seen an id has missed no lower one.
//     A fix is committed below that point, so its commit has the owner read its key again, as a requeue does.
//   - Only one message or batch of a key runs at a time. The next message starts only when the result of the
//     previous one is stored, and that result is a final state or a delay. A message that waits for a retry
//     blocks the later messages of its key, except for a probe.
//   - Under on_error: hold, a fix or a requeued message shares no batch with the later messages that its error would hold.
//   - Every settle checks the lease. An owner that has lost its lease cannot store an outcome.
//   - A message's outcome and its successors are in one commit.
//   - A commit that gave no answer can be sent again, and does nothing twice.
//   - The window may be out of date. The database decides, when a body is loaded and when an attempt is settled.
//   - No message starts while the control state is out of date.
package queue
