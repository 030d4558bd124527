package proxy

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestParseBasePath(t *testing.T) {
	for text, want := range map[string]BasePath{
		"": "", "/": "", "/sluice": "/sluice", "/sluice/": "/sluice", "sluice": "/sluice", "sluice/\r\n": "/sluice",
		"/tools/Sluice-2.0/": "/tools/Sluice-2.0",
	} {
		if got, err := ParseBasePath(text); got != want || err != nil {
			t.Errorf("%q gives %q and %v, want %q", text, got, err, want)
		}
	}
	for _, text := range []string{
		"//", "//sluice", "/a//b", "/a/../b", ".", "https://example.com/sluice", "/a b", "/a?b", "/a#b", "/a%2Fb", `/a"b`, "/a;b", `\a`, "/sluice/*",
	} {
		if got, err := ParseBasePath(text); err == nil {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestStripKeepsEscapesAndTheQuery(t *testing.T) {
	for target, want := range map[string]string{
		"/a/b/": "/", "/a/b/x?q=/a/b/": "/x?q=/a/b/", "/a/b/x%2Fy": "/x%2Fy", "/a/b/a/b/x": "/a/b/x",
		"/a/b": "", "/a/bc/": "", "/a%2Fb/x": "", "/x": "",
	} {
		r := httptest.NewRequest(http.MethodGet, target, nil)
		r.Header.Set("Referer", "https://example.com"+target)
		stripped, ok := BasePath("/a/b").Strip(r)
		if ok != (want != "") || ok && (stripped.URL.RequestURI() != want || stripped.Referer() != "https://example.com"+want) {
			t.Errorf("%s gives %s from %s (%t), want %q", target, stripped.URL, stripped.Referer(), ok, want)
		}
	}
}

func TestAddToLinksChangesOnlyLinksFromTheRoot(t *testing.T) {
	// Each @ is a place for the prefix.
	const page = `<a href="@/">href=&#34;/x&#34;</a><form
		action="@/jobs"><input value="/jobs" title="/jobs"><button formaction="@/x"><img src="@/static/i.svg">
		<a href="//other.example/"><a href="https://other.example/"><a href="#top"><a href="?page=2"><input value="a href="/>`
	got := BasePath("/p").AddToLinks([]byte(strings.ReplaceAll(page, "@", "")))
	if want := strings.ReplaceAll(page, "@", "/p"); string(got) != want {
		t.Errorf("the page is\n%s\nwant\n%s", got, want)
	}
}

func TestOnlyTrustedProxiesAreBelieved(t *testing.T) {
	trusted, err := ParseTrusted([]string{"10.0.0.9/24", " 192.0.2.1", "fd00::/8", "::1", "::ffff:172.16.0.0/108", ""})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ peer, headers, want string }{
		{"198.51.100.1:1", "For: 1.1.1.1|Proto: https|Host: forged", "198.51.100.1 false false example.com"},
		{"10.0.0.1:1", "", "10.0.0.1 false false example.com"},
		{"10.0.0.1:1", "Proto: HTTPS|Host: public:8443", "10.0.0.1 false true public:8443"},
		{"192.0.2.1:1", "For: 6.6.6.6, 1.1.1.1|Proto: https, http|Host: forged, public", "1.1.1.1 true false public"},
		{"[::1]:1", "For: 6.6.6.6|For: 1.1.1.1:4711,10.0.0.2|Proto: https|Proto: http|Host: forged,public,inner", "1.1.1.1 true true public"},
		{"[::ffff:10.0.0.1]:1", "For: [2001:db8::1]:443, fd00::2|Proto: https", "2001:db8::1 true true example.com"},
		{"[fd00::1%eth0]:1", "For: [2001:db8::2]", "2001:db8::2 true false example.com"},
		{"172.16.3.4:1", "For: ::ffff:1.1.1.1,", "1.1.1.1 true false example.com"},
		{"10.0.0.1:1", "For: 10.0.0.3, 10.0.0.2", "10.0.0.3 false false example.com"},
		{"10.0.0.1:1", "For: 6.6.6.6, unknown, 10.0.0.2|Host: a/b", "10.0.0.2 false false example.com"},
	} {
		r := httptest.NewRequest(http.MethodGet, "/", nil)
		r.RemoteAddr = c.peer
		for line := range strings.SplitSeq(c.headers, "|") {
			name, value, _ := strings.Cut(line, ": ")
			r.Header.Add("X-Forwarded-"+name, value)
		}
		r = trusted.Resolve(r)
		client := ClientOf(r)
		if got := fmt.Sprintf("%s %t %t %s", client.Address, client.Forwarded, client.HTTPS, r.Host); got != c.want {
			t.Errorf("%s with %q gives %q, want %q", c.peer, c.headers, got, c.want)
		}
	}
	for _, text := range []string{"proxy.example.com", "10.0.0.0/33", "10.0.0.1:80", "*", "10.0.0"} {
		if _, err := ParseTrusted([]string{text}); err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("%q gives the error %v", text, err)
		}
	}
}
