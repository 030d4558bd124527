package sso

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/sluice-engine/sluice/internal/record/account"
)

func TestSplitValues(t *testing.T) {
	for list, want := range map[string][]string{
		"":                                  nil,
		"integration, on call,":             {"integration", "on call"},
		`a\,b,CORP\ops`:                     {"a,b", `CORP\ops`},
		"CN=Ops,OU=Groups,DC=example,DC=io": {"CN=Ops,OU=Groups,DC=example,DC=io"},
		"a,cn=Ops, o=Example,b":             {"a", "cn=Ops,o=Example", "b"},
		"CN=A,DC=x,DC=y,CN=B,DC=x,DC=y":     {"CN=A,DC=x,DC=y", "CN=B,DC=x,DC=y"},
		`CN=A\,DC=x,CN=B\,DC=x`:             {"CN=A,DC=x", "CN=B,DC=x"},
		`cn=A\,o=x,cn=B\,o=x`:               {"cn=A,o=x", "cn=B,o=x"},
		`CN=Ops\, East,DC=x`:                {`CN=Ops\, East,DC=x`},
	} {
		if got := SplitValues(list); !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", list, got, want)
		}
	}
}

func TestClaimsGiveARoleOrSayWhyNot(t *testing.T) {
	for _, c := range []struct {
		claim, wanted string
		// sources are JSON objects: the ID token, and then the userinfo.
		sources string
		// why is a part of the explanation, or empty if the role is given.
		why string
	}{
		{"groups", "ops", `[{"groups":"ops"}]`, ""},
		{"groups", "ops", `[{"groups":[7,{},"ops"]}]`, ""},
		{"groups", "ops", `[{"groups":null},{"groups":["ops"]}]`, ""},
		{"groups", "ops", `[{"groups":[]},{"groups":["ops"]}]`, "has no values"},
		{"groups", "ops", `[{"groups":["/ops"]}]`, ""},
		{"groups", "/it/ops", `[{"groups":["/it/ops"]}]`, ""},
		{"groups", "ops", `[{"groups":["/sales/ops","Ops"]}]`, `has only "/sales/ops", "Ops"`},
		{"groups", "cn=ops, dc=x", `[{"groups":["CN=Ops,DC=x"]}]`, ""},
		{"groups", "CN=Ops,DC=x", `[{"groups":["CN=Ops","DC=x","CN=Ops\\,DC=x"]}]`, "has only"},
		{"groups", "ops", `[{"hasgroups":true,"roles":["ops"]}]`, "group overage"},
		{"groups,roles", "ops", `[{"hasgroups":true,"roles":["ops"]}]`, ""},
		{"groups", "ops", `[{"aud":"a","sub":"1","realm_access":{"roles":["ops"]}}]`, `"groups" is missing. These claims arrived: realm_access.roles, sub`},
		{"https://example.com/roles", "ops", `[{"https://example.com/roles":["ops"]}]`, ""},
		{"resource_access.sluice.example.com.roles", "ops", `[{"resource_access":{"sluice.example.com":{"roles":["ops"]}}}]`, ""},
		{"a.b", "ops", `[{"a":{"b":"ops"},"a.b":"other"}]`, `has only "other"`},
		{"email", "kim@example.com", `[{"email":"Kim@Example.com","email_verified":true}]`, ""},
		{"email", "kim@example.com", `[{"email":"\u212aim@example.com","email_verified":true}]`, "has only"},
		{"email", "kim@example.com", `[{"email":"kim@example.com"},{"email":"kim@example.com","email_verified":"true"}]`, ""},
		{"email", "kim@example.com", `[{"email":"kim@example.com","email_verified":false}]`, "email_verified"},
		{"email", "kim@example.com", `[{"email":"kim@example.com"},{"email":"x@example.com","email_verified":true}]`, "has only"},
	} {
		var sources []map[string]any
		if err := json.Unmarshal([]byte(c.sources), &sources); err != nil {
			t.Fatal(err)
		}
		all := claims{}
		for _, source := range sources {
			all.add(source)
		}
		s := Settings{RoleClaims: strings.Split(c.claim, ","), RoleValues: map[account.Role][]string{account.Operator: {c.wanted}}}
		role := s.role(all)
		why := s.explainNoRole(all, nil)
		if (role == account.Operator) != (c.why == "") || !strings.Contains(why, c.why) {
			t.Errorf("%s=%s in %s gives the role %q (%s), want the cause %q", c.claim, c.wanted, c.sources, role, why, c.why)
		}
	}
}
