// Package worker runs jq and scripts in child processes.
//
// One step of a program can take gigabytes, and Go can neither cap the memory of
// a goroutine nor stop one. So the binary starts itself again, and only that
// worker is lost to such a program. A worker runs one job at a time, which makes
// its processor time the job's own, whatever the load on the node.
//
// Two pools are shared by the whole process. A job first tries one of several
// small workers. If it needs more memory, it runs again in a large one. That is
// harmless, since programs have no effect outside their message.
//
// The parent has no goroutine of its own here: a caller talks to its worker
// directly. A worker has one that runs jobs, and one that watches their memory
// and time. It exits when its standard input closes, and so with its parent.
package worker
