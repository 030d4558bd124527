package messages

import (
	"cmp"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/sluice-engine/sluice/repository/internal/pg"
)

// idRanges are ranges of consecutive ids, as three parallel arrays. All messages in a range have the same version. The
// messages of one commit mostly get consecutive ids, and an index reads a whole range with one look-up.
type idRanges struct {
	first, last []int64
	version     []int32
}

// rangesOf returns ranges that cover exactly the given messages. It sorts refs.
func rangesOf(refs []idVersion) (r idRanges) {
	slices.SortFunc(refs, func(m, b idVersion) int { return cmp.Compare(m.id, b.id) })
	for i, ref := range refs {
		continuesRange := i > 0 && refs[i-1] == idVersion{id: ref.id - 1, version: ref.version}
		if continuesRange {
			r.last[len(r.last)-1] = ref.id
		} else {
			r.first = append(r.first, ref.id)
			r.last = append(r.last, ref.id)
			r.version = append(r.version, ref.version)
		}
	}
	return r
}

// An idSet is an argument of the type int8multirange.
type idSet = pgtype.Multirange[pgtype.Range[int64]]

func (r idRanges) set() idSet {
	set := make(idSet, len(r.first))
	for i := range set {
		set[i] = pgtype.Range[int64]{Lower: r.first[i], Upper: r.last[i], LowerType: pgtype.Inclusive, UpperType: pgtype.Inclusive, Valid: true}
	}
	return set
}

func setOf(ids []int64) idSet {
	return rangesOf(pg.Column(ids, func(id int64) idVersion { return idVersion{id: id} })).set()
}

// An idVersion is a message's id and its version.
type idVersion struct {
	id      int64
	version int32
}
