package file

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/internal/units"
)

// maxExplainedFiles limits the files that a poll's status names.
const maxExplainedFiles = 3

// settleOf returns how long a file must be seen unchanged.
func (t timing) settleOf(s seenFile) time.Duration {
	switch {
	case t.mayBeStalled(s):
		return t.wholeBlocksSettle
	case s.hasOldMarker:
		return t.oldMarkerSettle
	}
	return t.settle
}

// mayBeStalled reports whether a file has the size of an unfinished upload, and no marker says that it is complete.
func (t timing) mayBeStalled(s seenFile) bool {
	isMarked := s.marker != nil && !s.hasOldMarker
	isWholeBlocks := s.Size() > 0 && s.Size()%uploadBlock == 0
	return t.wholeBlocksSettle > 0 && isWholeBlocks && !isMarked
}

// explainLongWaits says why files wait for longer than settle. It returns "" if none does.
func (r *reader) explainLongWaits() string {
	var reasons []string
	count := 0
	for _, name := range slices.Sorted(maps.Keys(r.seen)) {
		s := r.seen[name]
		wait := r.settleOf(s)
		if wait == r.settle || time.Since(s.busy) >= wait {
			continue
		}
		count++
		if count <= maxExplainedFiles {
			reasons = append(reasons, r.explainLongWait(s))
		}
	}
	if count > maxExplainedFiles {
		reasons = append(reasons, fmt.Sprintf("More such files: %d", count-maxExplainedFiles))
	}
	return strings.Join(reasons, ". ")
}

func (t timing) explainLongWait(s seenFile) string {
	text := fmt.Sprintf("%q is taken once it has been unchanged for %s, because ", s.Name(), units.FormatDuration(t.settleOf(s)))
	const wholeBlocks = "its size is a multiple of 1,024 bytes, like that of a stalled upload"
	if !s.hasOldMarker {
		return text + wholeBlocks + "; set marker or settle to avoid this wait"
	}
	text += fmt.Sprintf("its marker %q is older than its last change", s.marker.Name())
	if t.mayBeStalled(s) {
		return text + ", and " + wholeBlocks + "; write the marker again, or set settle, to avoid this wait"
	}
	return text + "; write the marker again to avoid this wait"
}
