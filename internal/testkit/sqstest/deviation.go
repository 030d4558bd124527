package sqstest

import "slices"

// A Deviation is a way in which a server behaves differently from what a test relies on.
// Its text completes a sentence that begins with the server's name.
type Deviation string

// The deviations that a test can name in [Start].
const (
	RefusesEmoji           Deviation = "refuses emoji in a body"
	AcceptsBadBodies       Deviation = "accepts a body that is empty, has a forbidden character, or is too large with its attributes"
	AcceptsBadAttributes   Deviation = "accepts attributes that are empty, reserved or too many"
	AcceptsBadGroups       Deviation = "accepts a space in a group id"
	GivesUnaskedAttributes Deviation = "gives attributes that were not asked for"
	DropsTraceHeader       Deviation = "drops the trace header"
	DropsBatchTraceHeader  Deviation = "drops the trace header of an entry in a batch"
	DropsFairGroups        Deviation = "drops a standard queue's groups"
	FailsWholeBatch        Deviation = "fails a whole batch for one bad entry"
	OneOfAGroup            Deviation = "gives one message of a FIFO group in each receive"
	ReordersAfterExpiry    Deviation = "reorders a FIFO group when a visibility time-out ends"
	SharesAGroup           Deviation = "gives a FIFO group to two receives that run at once"
	ForgetsDedupIDs        Deviation = "forgets a dedup id once its message is deleted"
	IgnoresAttemptID       Deviation = "does not replay a receive for its attempt id"
	AcceptsStaleHandles    Deviation = "deletes by a handle that has expired"
	AcceptsJunkHandles     Deviation = "reports success for a handle that it never gave"
	HidesPastTwelveHours   Deviation = "hides a message for more than 12 hours in all"
	ListsInOnePage         Deviation = "lists all queues in one page"
	LacksMoveTasks         Deviation = "has no message move tasks"
	ListsLate              Deviation = "may take a minute to list a new queue"
	DelaysRecreation       Deviation = "keeps a deleted queue's name for a minute"
)

// deviations is the one list of what each server is known to do differently,
// by its name in SLUICE_TEST_SQS_SERVER. The versions are those in .ci/run.
func deviations() map[string][]Deviation {
	return map[string][]Deviation{
		"fauxqs": {
			RefusesEmoji, AcceptsBadAttributes, AcceptsBadGroups, GivesUnaskedAttributes, DropsTraceHeader, DropsFairGroups,
			OneOfAGroup, IgnoresAttemptID, AcceptsStaleHandles, AcceptsJunkHandles, HidesPastTwelveHours,
		},
		"moto": {
			AcceptsBadBodies, AcceptsBadAttributes, AcceptsBadGroups, FailsWholeBatch, DropsBatchTraceHeader,
			ReordersAfterExpiry, SharesAGroup, ForgetsDedupIDs, IgnoresAttemptID, AcceptsStaleHandles, ListsInOnePage, LacksMoveTasks,
		},
		// These come from AWS's documentation, and have not been observed.
		amazon: {ListsLate, DelaysRecreation},
	}
}

// ruledOut returns the first of the given deviations that the server has.
func ruledOut(server string, unless []Deviation) (Deviation, bool) {
	known := deviations()[server]
	for _, d := range unless {
		if slices.Contains(known, d) {
			return d, true
		}
	}
	return "", false
}
