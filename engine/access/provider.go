package access

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository"
	accessdb "github.com/sluice-engine/sluice/repository/access"
)

// Admit returns the user whom an OIDC provider has authenticated, with the role that the provider gives, and ends any
// suspension. The subject identifies the user. A new user gets one of the names, and keeps it, so that the audit log
// has one name for one person. A name never gives access to another user's account.
func (a Accounts) Admit(ctx context.Context, subject string, names []string, role account.Role) (user account.User, err error) {
	var name string
	for _, name = range candidateNames(subject, names) {
		user, err = accessdb.UpsertSubject(ctx, a.db, subject, name, role)
		if !errors.Is(err, repository.ErrNameTaken) {
			break
		}
	}
	if user.Disabled {
		return user, errs.New(errs.ErrForbidden, "the user %s is disabled", user.Name)
	}
	return user, userError(err, name)
}

// Suspend ends the sessions of a subject to whom the OIDC provider gives no role. Their tokens are kept, but do not work
// until [Accounts.Admit]. It returns the zero user if the subject has never signed in.
func (a Accounts) Suspend(ctx context.Context, subject string) (account.User, error) {
	user, err := accessdb.SuspendSubject(ctx, a.db, subject)
	return user, ignoreNotFound(err)
}

// candidateNames returns valid names for a new user, in the order in which to try them: the best of the provider's
// names, any e-mail address, and then the best name with a suffix that depends on the subject.
func candidateNames(subject string, names []string) (candidates []string) {
	best := ""
	for _, name := range names {
		name = cleanName(name)
		isCandidate := best == "" || strings.Contains(name, "@")
		if best == "" {
			best = name
		}
		if isCandidate && checkUserName(name) == nil {
			candidates = append(candidates, name)
		}
	}
	if best == "" {
		best = "user"
	}
	digest := sha256.Sum256([]byte(subject))
	return append(candidates, fmt.Sprintf("%.90s-%x", best, digest[:3]))
}

var (
	invalidNameStart = regexp.MustCompile(`^[^\pL\pN]+`)
	invalidNameRun   = regexp.MustCompile(`[^` + nameCharacters + `]+`)
)

// cleanName turns any text into a well-formed name, or "". For example, CORP\jdoe becomes corp-jdoe.
func cleanName(text string) string {
	name := invalidNameStart.ReplaceAllString(UserName(text), "")
	name = strings.ReplaceAll(name, ", ", " ")
	name = invalidNameRun.ReplaceAllString(name, "-")
	return UserName(fmt.Sprintf("%.100s", name))
}
