package record

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
)

func TestAStepIsWrittenAsTheJSONEncoderWritesIt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	texts := []string{"pass", "a<b>&c", `"`, `\`, "\n", "\x1e", "é", "\u2028", "\xff", "\x7f"}
	plain := 0
	for range 5000 {
		var step Step
		fields := reflect.ValueOf(&step).Elem()
		for range random.IntN(4) {
			field := fields.Field(random.IntN(fields.NumField()))
			switch {
			case field.Kind() == reflect.String:
				field.SetString(texts[random.IntN(len(texts))])
			case field.Kind() == reflect.Bool:
				field.SetBool(true)
			case field.Kind() == reflect.Slice:
				field.Set(reflect.MakeSlice(field.Type(), 1, 1))
			case field.CanInt():
				field.SetInt(random.Int64N(2000) - 1000)
			default:
				field.Set(reflect.New(field.Type().Elem()))
			}
		}
		var want strings.Builder
		if err := newEncoder(&want).Encode(&step); err != nil {
			t.Fatal(err)
		}
		if got := Append("", step); got != want.String() {
			t.Fatalf("got %q, want %q", got, want.String())
		}
		if step.isPlain() {
			plain++
		}
	}
	if plain == 0 {
		t.Error("no step was plain")
	}
}
