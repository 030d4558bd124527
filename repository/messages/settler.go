package messages

import "sync"

// A Settler stores the results of all attempts under one lease. The zero value is ready for concurrent use.
//
// The first settle of a fresh message need not check that the message is still queued, and so reads no table of
// messages. That is safe above the queue's contested_id, which anyone else raises before they change a fresh message.
// The Settler raises it too when it sends a fresh message again, because the first commit may still arrive.
type Settler struct {
	mu sync.Mutex
	// recent and older have the ids of the fresh messages that were sent. Any id up to forgotten may have been sent too.
	recent, older idBitmap
	forgotten     int64
}

// maxBitmapWords limits the memory of a [Settler].
const maxBitmapWords = 2048

// An idBitmap has one word for every 64 ids.
type idBitmap map[int64]uint64

func (b idBitmap) has(id int64) bool { return b[id/64]&(1<<(id%64)) != 0 }
func (b idBitmap) add(id int64)      { b[id/64] |= 1 << (id % 64) }

// A settleCheck says how a commit makes sure that its messages are still queued.
type settleCheck struct {
	// firstFresh is the lowest id, if all messages are fresh and have not been sent before. Otherwise it is 0.
	firstFresh int64
	// contest is the highest id of a fresh message that may have been sent before, or 0.
	contest int64
}

// check notes that settlements are about to be sent, and returns the check that they need.
func (st *Settler) check(all []*Settlement) (c settleCheck) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.makeRoom()
	c.firstFresh = all[0].Ref.ID
	for _, s := range all {
		id := s.Ref.ID
		switch {
		case !s.Ref.Fresh || s.Ref.Version > 0:
			c.firstFresh = 0
		case id <= st.forgotten || st.recent.has(id) || st.older.has(id):
			c.firstFresh = 0
			c.contest = max(c.contest, id)
		default:
			c.firstFresh = min(c.firstFresh, id)
			st.recent.add(id)
		}
	}
	return c
}

// makeRoom forgets the older ids, if there are many recent ones.
func (st *Settler) makeRoom() {
	if st.recent != nil && len(st.recent) < maxBitmapWords {
		return
	}
	for word := range st.older {
		st.forgotten = max(st.forgotten, word*64+63)
	}
	st.older = st.recent
	st.recent = idBitmap{}
}
