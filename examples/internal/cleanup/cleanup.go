// Package cleanup keeps the errors of deferred calls.
package cleanup

import "errors"

// Join calls release and adds its error to *err:
//
//	defer cleanup.Join(&err, buf.Free)
func Join(err *error, release func() error) { *err = errors.Join(*err, release()) }
