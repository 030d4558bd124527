// Package faults checks a run of Sluice under injected faults against the delivery promise. Its tests make
// such runs with real binaries: see docs/contributing/testing.md.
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
	// Purged says that retention was active, so a settled message may have no row.
	Purged bool
}

// A Flow is one channel's traffic. Its messages are numbered from 0, and those
// of one key were sent in that order.
type Flow struct {
	Name string
	// Messages use the Keys in rotation, with Run consecutive messages for each key.
	Keys, Run int
	// InFlight is what a crash may repeat: the lanes, times the size of a batch.
	InFlight int
	// Synchronous says that messages are delivered before they are stored.
	Synchronous bool
	// Acknowledged says for each message whether its source accepted it.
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
	// Status is the HTTP status with which the destination rejected the message, or 0.
	Status int16
}

// A Queue is what the database has for one queue at the end.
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

// A Kind says what a fault does.
type Kind string

// The kinds of fault. A long freeze or partition lasts longer than the 10 s after which a silent node loses its leases.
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

// A Fault is a failure that the run injected, with its time and its target.
type Fault struct {
	Kind       Kind
	Begin, End time.Duration
	// Node is the target of a kill, a freeze or a partition, and Flow the target of a destination's fault, a reload or a rename.
	Node int8
	Flow int
}

// shortOutage is half of the time after which a silent node loses its leases. The other half is a margin for a
// slow machine.
const shortOutage = 5 * time.Second

// revokesLeases reports whether the fault may take a node's queues from it, with work in flight.
func (f Fault) revokesLeases(node int8) bool {
	switch f.Kind {
	case Restart, ReadOnly:
		return true
	case Kill, RenameAtStart:
		return node == f.Node
	case Freeze, LongFreeze, Partition, LongPartition:
		return node == f.Node && f.End-f.Begin >= shortOutage
	}
	return false
}

// kills reports whether the fault ends its target's process.
func (f Fault) kills() bool { return f.Kind == Kill || f.Kind == RenameAtStart }

func (f Fault) overlaps(from, to time.Duration) bool { return f.Begin <= to && from <= f.End }
