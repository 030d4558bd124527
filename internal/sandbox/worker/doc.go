// Package worker runs jq and scripts in child processes.
//
// One step of a program can allocate gigabytes, and Go can neither limit the memory
// of a goroutine nor stop one. So the binary starts a copy of itself as a worker, and
// such a program ends only that worker. A worker runs one job at a time, so its
// processor time belongs to that job, whatever the load on the node.
//
// Two pools are shared by the whole process. A job first runs in one of several
// small workers. If it needs more memory, it runs again in a large one. That is
// safe, because programs have no effect outside their message.
//
// Lookup tables stay in the parent. During a job, a worker asks for each row that it needs.
//
// # Goroutines
//
// The parent starts none: the caller of [Run] talks to its worker directly. Timers
// check the memory of long jobs, stop idle workers, and free slots that were kept for a parsed body.
//
// A worker has two. One runs the jobs. The other, the guard, checks their memory and
// time, and exits the process if a limit is exceeded. A worker also exits when its
// standard input closes, and so ends with its parent.
//
// # Locks and invariants
//
//   - pool.mu guards a pool's slots, waiting callers and idle workers. It is never
//     held while a worker is started, used or stopped.
//   - Each successful pool.acquire is followed by exactly one pool.release.
//   - A worker is either idle in its pool, or used by one caller. After an error in
//     the protocol it is stopped, and never reused.
//   - guard.mu guards the deadline of the running job, inside a worker.
package worker
