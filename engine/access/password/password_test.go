package password

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
)

func TestOnlyThePasswordMatchesItsHash(t *testing.T) {
	hash, err := Hash(t.Context(), "caf\u00e9 au lait")
	again, _ := Hash(t.Context(), "caf\u00e9 au lait")
	if err != nil || hash == again || !strings.HasPrefix(hash, "$argon2id$v=19$m=19456,t=2,p=1$") {
		t.Fatalf("the hashes are %s and %s (%v)", hash, again, err)
	}
	for typed, want := range map[string]bool{"caf\u00e9 au lait": true, "cafe\u0301 au lait": true, "cafe au lait": false, "": false} {
		if got, err := Matches(t.Context(), hash, typed); got != want || err != nil {
			t.Errorf("%q matches: %t (%v)", typed, got, err)
		}
	}
	for _, stored := range []string{"", "plain"} {
		if got, err := Matches(t.Context(), stored, stored); got || (err == nil) != (stored == "") {
			t.Errorf("the hash %q matches: %t (%v)", stored, got, err)
		}
	}
}

func TestAHashTimesOutWaitingForASlot(t *testing.T) {
	defer func(shared chan struct{}) { slots = shared }(slots)
	synctest.Test(t, func(t *testing.T) {
		slots = make(chan struct{}, 1)
		slots <- struct{}{}
		if _, err := Hash(t.Context(), "any"); !errors.Is(err, ErrBusy) {
			t.Errorf("with every slot taken, the error is %v", err)
		}
	})
}
