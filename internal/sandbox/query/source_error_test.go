package query

import (
	"errors"
	"strings"
	"testing"
)

func TestAnErrorAfterAFormattedValueHasTheRightOffset(t *testing.T) {
	source := Source{FormatsValues: true}
	source.Write(`@uri "key=`)
	source.WriteValue("value")
	source.Write(`" | nonsense | length`)
	_, err := source.Expression(Limits{})
	sourceErr, ok := errors.AsType[*SourceError](err)
	if want := strings.Index(source.String(), "nonsense"); !ok || sourceErr.Offset != want {
		t.Errorf("got %#v, want a mistake at %d", err, want)
	}
}
