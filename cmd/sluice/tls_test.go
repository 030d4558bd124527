package main

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/testkit/certtest"
	"github.com/sluice-engine/sluice/internal/testkit/pgtest"
)

func openChannel(token string) string {
	return "name: orders\ndevices:\n  - {name: store, type: queue, external_access: {token: " + token + "}}\n"
}

func TestOneServerFeedsAnotherOverTLS(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	const queueToken = "the-token-of-the-queue"
	cert := certtest.New(t)
	hub := serve(t, openChannel(queueToken), "--database-url", pgtest.URL(t), "--tls-cert", cert.File, "--tls-key", cert.KeyFile)
	branch := serve(t, bareChannel+"  - {name: hub, type: remote-send, to: orders/store, url: '"+hub.url+"', token: "+queueToken+", tls: {ca_file: "+cert.File+"}}\n",
		"--database-url", pgtest.URL(t))
	branch.call(http.MethodPost, store+"/messages", "{}", nil)
	branch.await(counts{Processed: 1})

	browser := http.Client{
		Transport:     &http.Transport{TLSClientConfig: cert.Config, DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := browser.PostForm(hub.url+"/sign-in", url.Values{"token": {token}})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if cookies := response.Cookies(); len(cookies) != 1 || !cookies[0].Secure {
		t.Errorf("%s set the cookies %v", hub.url, cookies)
	}
}

func TestAQueueCannotHaveTheAdministratorsToken(t *testing.T) {
	skipIfShort(t)
	t.Parallel()
	p := start(t, nil, "serve", "--listen", "127.0.0.1:0", "--data", dataFolder(t), "--channels", writeChannel(t, openChannel(token)))
	p.wantExit(1)
	if !strings.Contains(p.stderr.String(), "orders/store is the same as SLUICE_ADMIN_TOKEN") {
		t.Errorf("sluice said %q", p.stderr.String())
	}
}
