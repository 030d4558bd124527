package jsonvalue_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"testing"

	"pgregory.net/rapid"

	"github.com/sluice-engine/sluice/internal/format/jsonvalue"
	"github.com/sluice-engine/sluice/internal/testkit/jsontest"
	"github.com/sluice-engine/sluice/internal/testkit/proptest"
)

func TestParsingAgreesWithTheStandardLibrary(t *testing.T) {
	numbers := []string{"0", "-0", "12", "-1.10", "1e5", "0.5E-07", "2e+400", "123456789012345678901234567890"}
	texts := rapid.OneOf(jsontest.Text(numbers...), jsontest.Damaged(numbers...))
	proptest.Check(t, func(rt *rapid.T) {
		for range 10 {
			checkParsing(rt, []byte(texts.Draw(rt, "text")))
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{
		"", " ", "-", "01", "1.", ".5", "1e", "1e+", "+1", "tru", "nulll", `"`, `"\`, `"\x"`, `"\u12"`, "\"\t\"", "\"\xff\"", "\ufeff1",
		"[,]", "[1,]", "[1 2]", "[}", `{,}`, `{"a"}`, `{"a":}`, `{"a":1,}`, `{a:1}`, `{"a":1 "b":2}`, "{} {}", "{}\x00", `{"a":[{"a":1}],"a":2}`,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) { checkParsing(t, text) })
}

func checkParsing(t interface{ Fatalf(string, ...any) }, text []byte) {
	var want any
	valid := json.Valid(text)
	if valid {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&want); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
	}
	if got, ok := jsonvalue.Parse(text); ok != valid || !reflect.DeepEqual(got, want) {
		t.Fatalf("%q: got %#v and %t, want %#v and %t", text, got, ok, want, valid)
	}

	members, ok := jsonvalue.Members(text, jsonvalue.MaxDepth)
	object := map[string]any{}
	for _, member := range members {
		object[member.Name], _ = jsonvalue.Parse(member.Text)
	}
	_, isObject := want.(map[string]any)
	if ok != isObject || (ok && !reflect.DeepEqual(object, want)) {
		t.Fatalf("%q: the members are %#v (%t), want %#v", text, object, ok, want)
	}
}

func TestTheFirstMistakeDecidesTheError(t *testing.T) {
	for text, want := range map[string]error{
		`{"a":[1],"b":"[[["}`: nil,
		`{"a":[[]]}`:          jsonvalue.ErrTooDeep,
		`{"a":[{ oops`:        jsonvalue.ErrTooDeep,
		`{oops [[[[`:          jsonvalue.ErrSyntax,
		`{} [[[[`:             jsonvalue.ErrSyntax,
	} {
		if _, err := jsonvalue.ParseWithin([]byte(text), 2); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", text, err, want)
		}
		if _, ok := jsonvalue.Members([]byte(text), 2); ok != (want == nil) {
			t.Errorf("%s: it has members: %t", text, ok)
		}
	}
}
