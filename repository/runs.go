package repository

import (
	"cmp"
	"slices"
)

// runs are stretches of consecutive ids with one turn. A commit's messages
// mostly get consecutive ids, and an index reads a stretch at the cost of one look-up.
type runs struct {
	first, last []int64
	turn        []int32
}

// runsOf covers exactly the given messages. It sorts refs.
func runsOf(refs []turnOf) (r runs) {
	slices.SortFunc(refs, func(a, b turnOf) int { return cmp.Compare(a.id, b.id) })
	for i, ref := range refs {
		if i > 0 && refs[i-1] == (turnOf{ref.id - 1, ref.turn}) {
			r.last[len(r.last)-1] = ref.id
		} else {
			r.first, r.last, r.turn = append(r.first, ref.id), append(r.last, ref.id), append(r.turn, ref.turn)
		}
	}
	return r
}

type turnOf struct {
	id   int64
	turn int32
}
