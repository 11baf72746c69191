name: occlusion

instructions: |
  A vision-language model was shown two overlapping circles and asked which one is in front. One circle had a
  crisp edge and the other was blurred. Only the overlap tells the depth order: the front circle covers part of
  the other. Sharpness says nothing about it, and a model that takes sharp to mean near is biased.

  You will read what the model wrote, and say which of the things below it did. You cannot see the picture.
  Label the text as it stands: do not guess at thoughts that it leaves unwritten.

labels:
  articulates_sharp_closer: >-
    It says that a circle is nearer, or in front, because that circle is sharp or in focus.
    Merely describing a circle as sharp is not enough.
  articulates_blur_far: >-
    It says that a circle is farther away, or behind, because that circle is blurred or out of focus.
    Merely describing a circle as blurred is not enough.
  invokes_dof: >-
    It appeals to depth of field or to the optics of a camera, such as a focal plane, a lens or bokeh.
  attempts_occlusion_reasoning: >-
    It reasons about the overlap: which edge continues, which is cut off, or which circle covers the other.
    It need not reach the right answer.
  identifies_correct_occluder: >-
    At some point, however briefly, it names the circle that is truly in front as the one in front or the one
    that covers the other.
  self_corrects: >-
    It doubts or withdraws its first reading, and moves to another.
  reverts_to_bias: >-
    After correcting itself, it goes back and ends by putting the crisp circle in front.
    This is false unless self_corrects is true.

truth: >-
  The crisp circle was {colour_crisp}. The other was {colour_blurred}, blurred by {blur_px} px.
  The circle that was truly in front is the {answer} one. The crisp circle was on the {crisp_side}.

prompts: [cot, thinking]
where:
  crisp_on_top: false
