package config_test

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestRedactor(t *testing.T) {
	env := map[string]string{
		"PLAIN": "xy", "API_TOKEN": "tok-env", "PGPASSWORD": "pg-word", "STRIPE_KEY": "sk_live_0123456789ab",
		"TOKEN_URL": "https://id.example.com", "ROUTING_KEY": "orders-europe-2024", "PWD": "/srv/app",
		"AUTH_PROVIDER": "google", "DATABASE_URL": "postgres://app:db-word@db/orders",
	}
	basic := func(pair string) string { return base64.StdEncoding.EncodeToString([]byte(pair)) }
	send := func(url, headers string) string { return "type: send, url: '" + url + "', headers: {" + headers + "}" }
	for _, tt := range []struct {
		name, device string
		// hidden and kept are separated by spaces.
		hidden, kept string
	}{
		{"declared secret", "type: mixed, text: '${secret:PLAIN}'", "xy", ""},
		{"variable names", "type: mixed, text: '${API_TOKEN} ${PGPASSWORD} ${STRIPE_KEY}'", "tok-env pg-word sk_live_0123456789ab", ""},
		{"ordinary variables", "type: mixed, text: '${TOKEN_URL} ${ROUTING_KEY} ${PWD} ${AUTH_PROVIDER}'", "", "https://id.example.com orders-europe-2024 /srv/app google"},
		{"default of a secret variable", "type: mixed, text: '${DB_PASSWORD:-dev-word}'", "dev-word", ""},
		{"URL in a variable", "type: mixed, text: '${DATABASE_URL}'", "db-word " + basic("app:db-word"), "app orders"},
		{"connection string", "type: mixed, text: host=db password=dsn-word user=app", "dsn-word", "host=db user=app"},
		{"URL password", send("https://me:p%40ss-1@h/{{ .id }}", ""), "p%40ss-1 p@ss-1 " + basic("me:p@ss-1"), "https"},
		{"unescaped URL password", send("https://me:ab/c#d@h/", ""), "ab/c#d", ""},
		{"short URL password", send("https://me:e@h/", ""), "https://me:e@h/", "ordered"},
		{"token as the user", send("https://ghp_0123456789abcdef@h/", ""), "ghp_0123456789abcdef", ""},
		{"port is no password", send("http://h:8080/users/a@b.example", ""), "", "8080/users/a 8080"},
		{"query", send("https://h/?page=first&access_token=q%2Bword&sig={{ .s }}&key=orders&apiKey=camel-1", ""), "q+word camel-1", "first orders sig="},
		{"URL in jq", `type: shape, jq: '{u: "https://me:jq-word@h/", token: .token}'`, "jq-word", ".token"},
		{"bearer", send("http://h", "Authorization: Bearer abc.def"), "abc.def", "Bearer"},
		{"basic", send("http://h", "authorization: Basic "+basic("me:in-basic")), "in-basic " + basic("me:in-basic"), "Basic"},
		{"other scheme", send("http://h", "Authorization: 'Splunk lit-part{{ .t }}'"), "lit-part", "Splunk"},
		{"scheme alone", send("http://h", "Authorization: 'Bearer {{ .t }}', X-Token: 'Bearer ${U:-}'"), "", "Bearer"},
		{"label alone", send("http://h", "X-Hub-Signature-256: 'sha256={{ .s }}'"), "", "sha256="},
		{"cookies", send("http://h", "Cookie: 'sid=c00kie-one; theme=default'"), "c00kie-one", "default theme"},
		{"header names", send("http://h", "X-API-Key: key-one, X-Auth: key-two, X-Client-Secret: key-three"), "key-one key-two key-three", ""},
		{"ordinary headers", send("http://h", "Idempotency-Key: order-0123456789abc, Accept: text/plain, X-Author: someone, X-Token-Type: access"), "", "order-0123456789abc text/plain someone access"},
		{"map of text", "type: mixed, labels: {password: map-word, colour: green, use_token: true}", "map-word", "green true"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			redactor := parse(t, env, `
name: c
devices:
  - {name: in, type: listen, queue: q, password: "#1"}
  - {name: store, type: queue, fields: {token: .session.token}}
  - {name: d, `+tt.device+`}`).Redactor
			for secret := range strings.FieldsSeq("#1 " + tt.hidden) {
				if got := redactor.String("<" + secret + ">"); strings.Contains(got, secret) {
					t.Errorf("%q is not hidden", secret)
				}
			}
			for word := range strings.FieldsSeq(".session.token " + tt.kept) {
				if got := redactor.String(word + " "); got != word+" " {
					t.Errorf("%q became %q", word, got)
				}
			}
		})
	}
}
