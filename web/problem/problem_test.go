package problem

import (
	"io"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/engine/errs"
)

func TestProblemStatuses(t *testing.T) {
	for err, want := range map[error]int{errs.ErrErased: 410, errs.ErrTooLarge: 413, io.ErrClosedPipe: 500} {
		if p, _ := From(err); p.Status != want || want == 500 && strings.Contains(p.Detail, err.Error()) {
			t.Errorf("%v gives %+v, want the status %d", err, p, want)
		}
	}
}
