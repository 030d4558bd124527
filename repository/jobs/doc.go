// Package jobs stores operators' bulk actions, and runs each in steps that any node can take.
//
// A node calls [Claim] for a job and [NextStep] for its next messages. For a requeue, shelve or purge it then
// calls [RunStep]. For a copy or a move it calls [ReadForCopy] or [ReadForMove], and then [StoreCopies].
// A step commits together with the job's cursor, so no step is done twice.
// [CountResults] then follows the messages that a job has queued, until each has a result.
package jobs
