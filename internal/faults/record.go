// Package faults judges a run of Sluice under faults against the delivery
// promise. Its tests make such runs, with real binaries: see docs/reliability.md.
package faults

import (
	"strconv"
	"strings"
	"time"
)

// A Record is all that is known of a run. Its times count from the run's start.
type Record struct {
	Flows  []Flow
	Faults []Fault
	// Exits are the ends of the nodes' processes during the run.
	Exits []Exit
	// Purged says that retention was at work, so a settled message may have no row.
	Purged bool
}

// A Flow is one channel's traffic. Its messages are numbered from 0, and those
// of one key were sent in that order.
type Flow struct {
	Name string
	// Keys take turns, with Run messages in a row each.
	Keys, Run int
	// InFlight is what a crash may repeat: the lanes, times the size of a batch.
	InFlight int
	// Synchronous says that messages are delivered before they are stored.
	Synchronous bool
	// Acknowledged is the ledger: it says of each message whether its source took it.
	Acknowledged []bool
	// Sent has each message's body as its source got it, and Expected as its destination must get it.
	Sent, Expected []Body
	// Poison has the messages that make a program exceed a limit.
	Poison map[int32]bool
	// Bad has the messages to which the destination always answers 500 or 404.
	Bad map[int32]bool
	// Resent counts, by message, the calls to a synchronous queue that got no
	// verdict and were made again. Each may have been delivered.
	Resent map[int32]int
	// Deliveries are in the order in which the destination got them.
	Deliveries []Delivery
	// Queues are those that each message passes through.
	Queues []Queue
}

// Key returns the ordering key of a message.
func (f *Flow) Key(message int) int { return message / f.Run % f.Keys }

// A Body is the length and the digest of a whole body.
type Body struct {
	Size   int
	Digest uint64
}

// A Delivery is one request to the destination.
type Delivery struct {
	At time.Duration
	// Idempotency is a hash of the Idempotency-Key header.
	Idempotency uint64
	Body        Body
	Message     int32
	// Renames is how many renames the sender's channel file had been through.
	Renames int16
	Node    int8
	// Hung says that the destination took the message, and did not answer.
	Hung bool
	// Status is that of an error, with which the destination did not take the message, or 0.
	Status int16
}

// A Queue is what the database holds of one queue at the end.
type Queue struct {
	Name string
	// Copies counts the rows of each message.
	Copies []uint8
	// Bodies has the stored body of each message that has a row.
	Bodies []Body
	// Errored has the reason of each errored message.
	Errored map[int32]string
	// InPieces counts the bodies that are stored in pieces.
	InPieces int
	// Rows are counted in the tables, and Counts are what the API reports, both by state.
	Rows, Counts map[string]int
}

// An Exit is the end of a node's process.
type Exit struct {
	At   time.Duration
	Node int8
	// Starting says that the process had not begun to listen.
	Starting bool
	// Cause is the exit status, or the memory cap.
	Cause string
}

// A Kind is a way to do harm.
type Kind string

// The kinds of fault. A long freeze or partition outlasts a node's 10 s of grace.
const (
	Kill          Kind = "kill"
	Freeze        Kind = "freeze"
	LongFreeze    Kind = "long-freeze"
	Partition     Kind = "partition"
	LongPartition Kind = "long-partition"
	Restart       Kind = "database-restart"
	ReadOnly      Kind = "database-read-only"
	CutBefore     Kind = "cut-before-commit"
	CutAfter      Kind = "cut-after-commit"
	SQSStall      Kind = "sqs-stall"
	SQSErrors     Kind = "sqs-errors"
	SQSRedelivery Kind = "sqs-redelivery"
	Hang          Kind = "destination-hang"
	Status500     Kind = "destination-500"
	Status502     Kind = "destination-502"
	Status401     Kind = "destination-401"
	Status403     Kind = "destination-403"
	Status404     Kind = "destination-404"
	Reload        Kind = "reload"
	Rename        Kind = "rename"
	RenameAtStart Kind = "rename-at-start"
)

// status returns what a destination answers to everything under this kind of fault, or 0.
func (k Kind) status() int {
	status, _ := strconv.Atoi(strings.TrimPrefix(string(k), "destination-"))
	return status
}

// A Fault is harm that was done.
type Fault struct {
	Kind       Kind
	Begin, End time.Duration
	// Node is the victim of a kill, a freeze or a partition, and Flow that of a destination's fault, a reload or a rename.
	Node int8
	Flow int
}

// shortSilence is half of the silence that costs a node its queues. The other half is left for a slow machine.
const shortSilence = 5 * time.Second

// unseats reports whether the fault may take a node's queues from it, with work in flight.
func (f Fault) unseats(node int8) bool {
	switch f.Kind {
	case Restart, ReadOnly:
		return true
	case Kill, RenameAtStart:
		return node == f.Node
	case Freeze, LongFreeze, Partition, LongPartition:
		return node == f.Node && f.End-f.Begin >= shortSilence
	}
	return false
}

// kills reports whether the fault ends its victim's process.
func (f Fault) kills() bool { return f.Kind == Kill || f.Kind == RenameAtStart }

func (f Fault) overlaps(from, to time.Duration) bool { return f.Begin <= to && from <= f.End }
