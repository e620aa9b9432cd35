import { offerEditor } from "./editor.js";
import { complain, handleForms } from "./forms.js";
import { keepCurrent } from "./live.js";

// The cookie has the token now.
const address = new URL(location.href);
address.searchParams.delete("token");
history.replaceState(null, "", address);

handleForms();
offerEditor(complain);
keepCurrent();
