const { builtinRules } = require("eslint/use-at-your-own-risk");

// ESLint's recommended rules. Unknown names are left to the type checker, which knows the browser's.
const recommended = [...builtinRules].filter(([name, rule]) => rule.meta.docs.recommended && name !== "no-undef");

module.exports = [{ rules: Object.fromEntries(recommended.map(([name]) => [name, "error"])) }];
