package lines

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// maxRefinements bounds the work of [Diff]. Each one finds about a hundred more changes.
const maxRefinements = 20

// loneCR makes a CR without LF end a line, and shows it.
var loneCR = strings.NewReplacer("\r\n", "\r\n", "\r", "␍\n")

// Diff returns the hunks of a unified diff, line by line. A line may end in LF, CRLF or CR.
func Diff(before, after string) []string {
	before = loneCR.Replace(before)
	after = loneCR.Replace(after)
	edits := udiff.Lines(before, after)
	for range maxRefinements {
		refined := refine(before, edits)
		if len(refined) == len(edits) {
			break
		}
		edits = refined
	}
	unified, _ := udiff.ToUnified("", "", before, edits, udiff.DefaultContextLines) // these edits always apply
	all := strings.Split(strings.TrimSuffix(unified, "\n"), "\n")
	return all[min(len(all), 2):]
}

// refine compares the two sides of each edit again. After a hundred changes, the library gives all that is left as one edit.
func refine(before string, edits []udiff.Edit) (refined []udiff.Edit) {
	for _, edit := range edits {
		for _, inner := range udiff.Lines(before[edit.Start:edit.End], edit.New) {
			refined = append(refined, udiff.Edit{Start: edit.Start + inner.Start, End: edit.Start + inner.End, New: inner.New})
		}
	}
	return refined
}
