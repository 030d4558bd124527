package query

import (
	"errors"
	"strings"
	"testing"
)

func TestAMistakeIsPlacedAfterAFormattedValue(t *testing.T) {
	source := Source{FormatsValues: true}
	source.Write(`@uri "key=`)
	source.WriteValue("value")
	source.Write(`" | nonsense | length`)
	_, err := source.Expression(Limits{})
	mistake, ok := errors.AsType[*Mistake](err)
	if want := strings.Index(source.String(), "nonsense"); !ok || mistake.Offset != want {
		t.Errorf("got %#v, want a mistake at %d", err, want)
	}
}
