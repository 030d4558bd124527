package connlimit

import (
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func serve(t *testing.T, limit int, handler http.HandlerFunc) (*httptest.Server, *Listener) {
	s := httptest.NewUnstartedServer(handler)
	l := Limit(s.Config, s.Listener, limit)
	s.Listener = l
	s.Start()
	t.Cleanup(s.Close)
	return s, l
}

func newClient() *http.Client {
	return &http.Client{Transport: new(http.Transport), Timeout: time.Minute}
}

func post(t *testing.T, c *http.Client, url string) {
	response, err := c.Post(url, "", nil)
	if err != nil {
		t.Error(err)
		return
	}
	_ = response.Body.Close()
}

func TestIdleAndSilentConnectionsAreClosedForNewOnes(t *testing.T) {
	if testing.Short() {
		t.Skip("slow: waits for the idle time-out twice")
	}
	t.Parallel()
	s, _ := serve(t, 1, func(http.ResponseWriter, *http.Request) {})
	silent, err := net.Dial("tcp", s.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	post(t, newClient(), s.URL)
	post(t, newClient(), s.URL)
	if _, err := silent.Read(make([]byte, 1)); err == nil {
		t.Error("the silent connection is still open")
	}
}

func TestBusyConnectionsTakeTurnsUnderTheCap(t *testing.T) {
	t.Parallel()
	const most, callers = 2, 6
	var l atomic.Pointer[Listener]
	s, listener := serve(t, most, func(http.ResponseWriter, *http.Request) {
		l := l.Load()
		l.mu.Lock()
		defer l.mu.Unlock()
		if len(l.open) > most {
			t.Errorf("%d connections are open", len(l.open))
		}
	})
	l.Store(listener)
	var served atomic.Int32
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			c := newClient()
			defer c.CloseIdleConnections()
			post(t, c, s.URL)
			// No caller stops until each has had a response.
			served.Add(1)
			for served.Load() < callers && !t.Failed() {
				post(t, c, s.URL)
			}
		})
	}
	all.Wait()
}
