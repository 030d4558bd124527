package localsqs

const maxBatchEntries = 10

// entryID is the client's name for one entry of a batch.
type entryID struct {
	ID string `json:"Id,omitempty"`
}

func (e entryID) id() string { return e.ID }

// checkBatch applies SQS's rules for a batch as a whole.
func checkBatch[E interface{ id() string }](entries []E) *apiError {
	if len(entries) == 0 {
		return apiErrorf("EmptyBatchRequest", "A batch needs at least one entry.")
	}
	if len(entries) > maxBatchEntries {
		return apiErrorf("TooManyEntriesInBatchRequest", "A batch holds at most %d entries, and this one has %d.", maxBatchEntries, len(entries))
	}
	for i, e := range entries {
		if !isName(e.id(), 80, "-_") {
			return apiErrorf("InvalidBatchEntryId", "An entry's id is 1 to 80 letters, digits, hyphens and underscores.")
		}
		for _, earlier := range entries[:i] {
			if earlier.id() == e.id() {
				return apiErrorf("BatchEntryIdsNotDistinct", "Id %s is repeated.", e.id())
			}
		}
	}
	return nil
}

type batchReply struct {
	Successful []any
	Failed     []failedEntry
}

type failedEntry struct {
	entryID
	Code, Message string
	SenderFault   bool
}

// newBatchReply returns a reply whose lists are present even when empty.
func newBatchReply() *batchReply { return &batchReply{[]any{}, []failedEntry{}} }

func (b *batchReply) add(id entryID, result any, f *apiError) {
	if f != nil {
		b.Failed = append(b.Failed, failedEntry{id, f.legacyCode(), f.text, true})
		return
	}
	b.Successful = append(b.Successful, result)
}
