package auth

import (
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheOldestTicketIsDroppedAtTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ts := NewTickets(2)
		var codes []string
		for range 3 {
			codes = append(codes, ts.Issue(0))
			time.Sleep(time.Second)
		}
		got := []bool{ts.Valid(codes[0]), ts.Valid(codes[1]), ts.Valid(codes[2])}
		if !slices.Equal(got, []bool{false, true, true}) {
			t.Errorf("the tickets are valid: %v", got)
		}
	})
}

func TestFailedAttemptsAreLimitedByNameAndByNetwork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := NewLimiter()
		allowed := func(attempts int, outcome error, who func(i int) (address, name string)) (n int) {
			for i := range attempts {
				r := httptest.NewRequest("POST", "/", nil)
				var name string
				r.RemoteAddr, name = who(i)
				_ = a.Attempt(httptest.NewRecorder(), r, name, func() error { n++; return outcome }) // n counts the allowed attempts
			}
			return n
		}
		oneName := func(i int) (string, string) { return fmt.Sprintf("192.0.2.%d:1", i), "Root" }
		oneNetwork := func(i int) (string, string) { return fmt.Sprintf("[2001:db8::%d]:1", i), "" }
		wrong := errors.New("wrong")
		got := fmt.Sprint(allowed(50, nil, oneName), allowed(50, wrong, oneName))
		time.Sleep(2 * time.Minute)
		got += " " + fmt.Sprint(allowed(50, wrong, oneName))
		time.Sleep(time.Hour)
		got += " " + fmt.Sprint(allowed(50, wrong, oneNetwork))
		if got != "50 10 2 30" {
			t.Errorf("the attempts that were allowed are %s", got)
		}
	})
}
