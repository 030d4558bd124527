package auth

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice-engine/sluice/web/proxy"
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

func TestASharedAddressHasALimitedReserveForNamesWithoutFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := httptest.NewRequest("POST", "/", nil)
		forwarded := proxy.WithClient(r, proxy.Client{Address: netip.MustParseAddr("198.51.100.1"), Forwarded: true})
		l := NewLimiter()
		guess := func(r *http.Request, attempts int, name func(i int) string) (allowed int) {
			for i := range attempts {
				_ = l.Attempt(httptest.NewRecorder(), r, name(i), func() error { allowed++; return errors.New("wrong") }) // counted in allowed
			}
			return allowed
		}
		if got := guess(forwarded, 100, func(i int) string { return fmt.Sprint("a", i) }); got != 30 {
			t.Errorf("a client behind a trusted proxy has %d guesses", got)
		}
		guess(r, 30, func(int) string { return "" })
		// Names can share a bucket by chance, so the limiter starts without the names above.
		l.byName = newBucketTable(l.byName.burst, l.byName.interval)
		if got := guess(r, 5, func(int) string { return "root" }); got != 1 {
			t.Errorf("an address that has used its attempts has %d guesses for one name", got)
		}
		if got := guess(r, 1000, func(i int) string { return fmt.Sprint("b", i) }); got != 299 {
			t.Errorf("it has %d more for other names", got)
		}
	})
}

func TestUnfinishedSignInsDoNotFillTheCookieHeader(t *testing.T) {
	jar, _ := cookiejar.New(nil) // it never fails
	address := &url.URL{Scheme: "http", Host: "127.0.0.1", Path: flowCookiePath}
	request := func() *http.Request {
		r := httptest.NewRequest("GET", address.String(), nil)
		for _, cookie := range jar.Cookies(address) {
			r.AddCookie(cookie)
		}
		return r
	}
	value := strings.Repeat("x", 200)
	for i := range 100 {
		w := httptest.NewRecorder()
		StoreFlow(w, request(), fmt.Sprint(i), value)
		jar.SetCookies(address, w.Result().Cookies())
	}
	r := request()
	if size := len(r.Header.Get("Cookie")); size > maxFlowBytes+100 || TakeFlow(httptest.NewRecorder(), r, "90") != value {
		t.Errorf("the header has %d bytes, or has lost a recent sign-in", size)
	}
}
