package cursor

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/engine/errs"
)

func FuzzACursorIsRefusedOrReadWhole(f *testing.F) {
	for _, seed := range []string{
		"7", "0", "-7", "b7", "9223372036854775808", "1767225600000000-12", "1767225600000000-12x", "1-0", "1--2", " 1-2",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, cursor string) {
		if cursor == "" {
			return
		}
		id, idErr := Parse(cursor)
		if idErr == nil && strconv.FormatInt(id, 10) != strings.TrimLeft(cursor, "+0") {
			t.Errorf("%q is taken for the id %d", cursor, id)
		}
		position, positionErr := ParsePosition(cursor, time.Time{}, "the log")
		if positionErr == nil && (position.ID <= 0 || FormatPosition(position) != cursor) {
			t.Errorf("%q is taken for the place %q", cursor, FormatPosition(position))
		}
		for _, err := range []error{idErr, positionErr} {
			if err != nil && (!errors.Is(err, errs.ErrInvalid) || len(err.Error()) > 1000) {
				t.Errorf("%q is refused with %v", cursor, err)
			}
		}
	})
}
